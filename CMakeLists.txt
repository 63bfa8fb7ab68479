cmake_minimum_required(VERSION 3.18...3.31)
project(deciban LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
option(DECIBAN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cpp/*/*.cpp)
nanobind_add_module(_core NOMINSIZE ${sources})
target_include_directories(_core PRIVATE cpp)

if(NOT MSVC)
  # Kernels never read floating-point flags or errno; saying so lets branches become vector selects.
  target_compile_options(_core PRIVATE -Wall -fno-trapping-math -fno-math-errno)
endif()
if(DECIBAN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_definitions(_core PRIVATE DECIBAN_ONE_TARGET _GLIBCXX_ASSERTIONS)
  target_compile_options(_core PRIVATE ${sanitizers} -O1 -g1)
  target_link_options(_core PRIVATE ${sanitizers})
endif()

install(TARGETS _core LIBRARY DESTINATION deciban)
