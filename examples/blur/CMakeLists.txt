add_executable(blur blur.cpp)
target_link_libraries(blur PRIVATE kiln::ir)
