kiln_test(codegen kiln_codegen kiln_passes llvm_and_lld ${CMAKE_DL_LIBS})
