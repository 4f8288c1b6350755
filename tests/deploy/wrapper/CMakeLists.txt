set(scan ${CMAKE_CURRENT_BINARY_DIR}/scan.kiln)
add_custom_command(OUTPUT ${scan} DEPENDS kiln COMMAND kiln compile op:scan,n=4 -o ${scan})
set(nms ${CMAKE_CURRENT_BINARY_DIR}/nms.kiln)
add_custom_command(OUTPUT ${nms} DEPENDS kiln COMMAND kiln compile op:nms,boxes=2 -o ${nms})

kiln_test(wrapper kiln::runtime)
target_sources(test_wrapper PRIVATE ${scan} ${nms})
target_compile_definitions(test_wrapper PRIVATE SCAN="${scan}" NMS="${nms}")
