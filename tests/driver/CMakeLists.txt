kiln_test(driver kiln_commands kiln_test_support fmt::fmt json onnx_schema ${KILN_ZIP} kiln_stb)

add_dependencies(test_driver kiln kiln-run)
set_source_files_properties(command_line_test.cpp PROPERTIES COMPILE_DEFINITIONS
  "KILN_PROGRAM=\"$<TARGET_FILE:kiln>\";KILN_RUN_PROGRAM=\"$<TARGET_FILE:kiln-run>\";KILN_EXAMPLES=\"${PROJECT_SOURCE_DIR}/examples\"")
target_compile_definitions(test_driver PRIVATE $<$<BOOL:${KILN_SANITIZE}>:KILN_SANITIZE>)
