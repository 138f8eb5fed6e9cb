cmake_minimum_required(VERSION 3.26)
project(fastreg LANGUAGES C)

option(FASTREG_WERROR "Treat compiler warnings as errors" OFF)
option(FASTREG_WIDE "Add the 'wide' target: AVX-512's vector width on AVX2, for tests" OFF)
option(FASTREG_PYTHON "Build the extension; otherwise a plain library and test_team" ON)
option(FASTREG_SANITIZE "Stop at the first memory error or undefined behaviour" OFF)

if(CMAKE_C_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "Microsoft's compiler lacks the vector types that fastreg uses. "
    "Install LLVM and set CC=clang-cl; see docs/installing.md.")
endif()

find_package(Threads REQUIRED)
include(CheckSymbolExists)

set(CMAKE_C_STANDARD 11)
if(FASTREG_PYTHON) # a library that exported nothing would be stripped, its missing symbols unseen
  set(CMAKE_C_VISIBILITY_PRESET hidden)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The compiler's target, which need not be the processor that it runs on.
check_symbol_exists(__x86_64__ stddef.h targets_x86_64)
if(targets_x86_64)
  set(FASTREG_ISAS baseline avx2 avx512 CACHE STRING "Instruction sets to build")
  if(FASTREG_WIDE)
    list(APPEND FASTREG_ISAS wide)
  endif()
else()
  set(FASTREG_ISAS baseline CACHE STRING "Instruction sets to build")
endif()
set(flags_baseline -DFR_VECTOR_BYTES=16)
set(flags_avx2 -DFR_VECTOR_BYTES=32 -mavx2 -mfma)
set(flags_avx512 -DFR_VECTOR_BYTES=64 -mavx512f -mavx512dq -mavx512vl -mfma)
set(flags_wide -DFR_VECTOR_BYTES=64 -mavx2 -mfma -Wno-psabi -O1)

# Checks of scope would keep the kernels' arrays of vectors out of registers.
if(FASTREG_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -O1 -g1 -fno-sanitize-address-use-after-scope)
  add_link_options(${sanitizers})
endif()

# Contraction is off because the double-double sums rely on each rounding happening as written.
set(flags -Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno)
if(MSVC) # clang-cl would ignore the last two, and read -Wall as -Weverything
  list(TRANSFORM flags PREPEND /clang:)
endif()
add_library(settings INTERFACE)
target_include_directories(settings INTERFACE csrc)
target_compile_options(settings INTERFACE ${flags} $<$<BOOL:${FASTREG_WERROR}>:-Werror>)

# Each file csrc/loss/NAME.simd.c is a loss, which csrc/loss/registry.c offers by that name.
file(GLOB losses CONFIGURE_DEPENDS csrc/loss/*.simd.c)
list(FILTER losses EXCLUDE REGEX "/links[.]simd[.]c$")
list(TRANSFORM losses REPLACE "^.*/([a-z0-9_]+)[.]simd[.]c$" "FR_LOSS(\\1)")
list(JOIN losses "\n" losses)
file(CONFIGURE OUTPUT losses.inc CONTENT "${losses}\n")

file(GLOB_RECURSE plain_sources CONFIGURE_DEPENDS csrc/*.c)
file(GLOB_RECURSE vector_sources CONFIGURE_DEPENDS csrc/*.simd.c)
list(REMOVE_ITEM plain_sources ${vector_sources})
add_library(engine OBJECT ${plain_sources})
target_include_directories(engine PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(engine PRIVATE settings)

if(FASTREG_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
  find_package(Cython MODULE REQUIRED)
  include(UseCython)
  cython_transpile(csrc/_core.pyx LANGUAGE C CYTHON_ARGS --module-name fastreg._engine._core
    OUTPUT_VARIABLE core_source)
  python_add_library(_core MODULE ${core_source} WITH_SOABI USE_SABI 3.11)
  target_include_directories(_core PRIVATE csrc)
  target_compile_options(_core PRIVATE -O2)
else() # for cross-compiling, where the target's Python is not at hand
  add_library(_core SHARED)
  target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--no-undefined>)
  add_executable(test_team tests/engine/test_team.c csrc/runtime/team.c)
  target_link_libraries(test_team PRIVATE settings Threads::Threads)
endif()
target_link_libraries(_core PRIVATE engine Threads::Threads $<$<BOOL:${UNIX}>:m>)

foreach(isa IN LISTS FASTREG_ISAS)
  string(TOUPPER ${isa} upper)
  target_compile_definitions(settings INTERFACE FR_HAVE_${upper})
  target_compile_definitions(_core PRIVATE FR_HAVE_${upper})
  add_library(kernels_${isa} OBJECT ${vector_sources})
  target_compile_options(kernels_${isa} PRIVATE -DFR_ISA=${isa} ${flags_${isa}})
  target_link_libraries(kernels_${isa} PRIVATE settings)
  target_link_libraries(_core PRIVATE kernels_${isa})
endforeach()

install(TARGETS _core DESTINATION fastreg/_engine)
