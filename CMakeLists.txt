cmake_minimum_required(VERSION 3.26...3.31)
project(deciban LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
  enable_language(CXX)
endif()
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang"
   OR (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11))
  message(FATAL_ERROR " To build deciban, install a C++ compiler (GCC 11 or Clang 14, or later), or install a wheel instead.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
option(DECIBAN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cpp/*/*.cpp)
nanobind_add_module(_core NOMINSIZE STABLE_ABI ${sources})
target_include_directories(_core PRIVATE cpp)

# Kernels never read floating-point flags or errno; saying so lets branches become vector selects.
set(options -Wall -fno-trapping-math -fno-math-errno)
if(MSVC) # Clang, behind Microsoft's command line.
  list(TRANSFORM options PREPEND /clang:)
elseif(MINGW)
  # GCC does not align its stack for wide vectors on Windows.
  list(APPEND options -Wa,-muse-unaligned-vector-move)
  target_link_options(_core PRIVATE -static)
endif()
target_compile_options(_core PRIVATE ${options})

if(DECIBAN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_definitions(_core PRIVATE DECIBAN_ONE_TARGET _GLIBCXX_ASSERTIONS)
  target_compile_options(_core PRIVATE ${sanitizers} -O1 -g1)
  target_link_options(_core PRIVATE ${sanitizers})
endif()

install(TARGETS _core LIBRARY DESTINATION deciban)
