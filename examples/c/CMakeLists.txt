# cmake -B build -DCMAKE_PREFIX_PATH=<the unpacked archive> && cmake --build build
cmake_minimum_required(VERSION 3.13)
project(multiply C)
find_package(tensor-core 1.5 REQUIRED)

add_executable(multiply multiply.c)
target_link_libraries(multiply tensor-core::tensor-core)

add_executable(multiply-static multiply.c)
target_link_libraries(multiply-static tensor-core::static)
