kiln_test(runner fixture_module json)
target_compile_definitions(test_runner PRIVATE KILN_RUN="$<TARGET_FILE:kiln-run>")
add_dependencies(test_runner kiln-run)
