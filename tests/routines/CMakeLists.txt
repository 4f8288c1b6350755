kiln_test_executable(routines kiln_driver kiln_test_support)
target_sources(test_routines PRIVATE ../driver/random_model.cpp ../gpu/harness/device.cpp ../gpu/harness/batch.cpp)
add_dependencies(test_routines cuda_shim)

add_test(NAME routines COMMAND test_routines --gtest_brief=1 --gtest_filter=-*/device)
foreach(device pocl intel oclgrind cuda-shim)
  kiln_test_on_device(routines_on_${device} ${device} $<TARGET_FILE:test_routines> --gtest_brief=1
                      --gtest_filter=*/device)
endforeach()
