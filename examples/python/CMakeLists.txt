cmake_minimum_required(VERSION 3.25)
project(fused_norm LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(cube REQUIRED)

cube_python_module(fused_norm fused_norm.cpp)
