find_library(KILN_XGBOOST xgboost REQUIRED)

kiln_library(autotune
  PUBLIC kiln_ir kiln_passes kiln_ops kiln_codegen kiln_runner
  PRIVATE fmt::fmt json ${KILN_XGBOOST})
