kiln_library(codegen PUBLIC kiln_ir PRIVATE llvm_and_lld)
