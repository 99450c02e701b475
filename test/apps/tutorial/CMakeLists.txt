cmake_minimum_required(VERSION 3.25)
project(Tutorial LANGUAGES CXX)

find_package(Rondo 0.2 REQUIRED)

foreach(name blocking awaiting surviving)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE Rondo::rondo)
endforeach()
