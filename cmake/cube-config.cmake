include(CMakeFindDependencyMacro)
find_dependency(Boost 1.74)
include(${CMAKE_CURRENT_LIST_DIR}/cube-targets.cmake)

# cube_python_module(<name> <source>...): a nanobind module that is installed beside the package
# cubecpp, and uses the library in it.
function(cube_python_module name)
  nanobind_add_module(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE cube::cube)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/cubecpp/lib" INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_options(${name} PRIVATE LINKER:--disable-new-dtags)
  install(TARGETS ${name} DESTINATION .)
endfunction()
