# Makes the target `llvm_and_lld`.

# Debian installs several versions side by side, and a version request to LLVM's package must match exactly.
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-19 /usr/lib/llvm-22 /usr/lib/llvm-21 /usr/lib/llvm-20)
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "${LLVM_DIR} has LLVM ${LLVM_PACKAGE_VERSION}, and Kiln needs 19 or later. "
    "Set LLVM_DIR to another, or remove this build folder and run scripts/demo, which gets one.")
endif()
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)

add_library(llvm_and_lld INTERFACE)
target_include_directories(llvm_and_lld SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
if(NOT KILN_PORTABLE)
  target_link_libraries(llvm_and_lld INTERFACE lldELF lldCommon LLVM)
  return()
endif()

# The shared library, with every back end, would be most of the wheel. Its static parts leave out what is unused.
set(back_ends X86 AArch64)
llvm_map_components_to_libnames(parts ${back_ends} DebugInfoDWARF DTLTO LTO ObjectYAML Option Passes)
set_target_properties(lldCommon PROPERTIES INTERFACE_LINK_LIBRARIES "${parts}")
set_target_properties(lldELF PROPERTIES INTERFACE_LINK_LIBRARIES lldCommon)
target_link_libraries(llvm_and_lld INTERFACE lldELF)
target_link_options(llvm_and_lld INTERFACE LINKER:--gc-sections)
# lld registers every back end, for link-time optimisation. Registering x86 again in their place does nothing.
set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused ${back_ends})
foreach(back_end ${unused})
  foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
    target_link_options(llvm_and_lld INTERFACE LINKER:--defsym=LLVMInitialize${back_end}${part}=LLVMInitializeX86${part})
  endforeach()
endforeach()
