kiln_test(autotune kiln_autotune kiln_driver kiln_test_support fmt::fmt nlohmann_json::nlohmann_json)
