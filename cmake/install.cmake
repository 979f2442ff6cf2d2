# `cmake --install` gives the library, cube-info, find_package(cube) and cube.pc, and `cpack` packs
# them. The component "bundle" adds the programs, and the shared libraries that a machine without
# our packages lacks. A wheel has those as the component "carried".

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cube)

set_target_properties(cube PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS cube EXPORT cube LIBRARY COMPONENT library
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT cube NAMESPACE cube:: FILE cube-targets.cmake DESTINATION ${package_dir}
        COMPONENT library)
write_basic_package_version_file(cube-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/cube-config.cmake ${PROJECT_BINARY_DIR}/cube-config-version.cmake
        DESTINATION ${package_dir} COMPONENT library)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pc_to_prefix)
configure_file(cmake/cube.pc.in cube.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cube.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT library)

if(SKBUILD)
  set(carrier carried)
else()
  set(carrier bundle)
endif()
install(TARGETS cube RUNTIME_DEPENDENCY_SET carried LIBRARY COMPONENT ${carrier} EXCLUDE_FROM_ALL)
install(RUNTIME_DEPENDENCY_SET carried
        PRE_INCLUDE_REGEXES "^lib(tbb|sleef|zstd|z)\\.so" PRE_EXCLUDE_REGEXES ".*"
        LIBRARY COMPONENT ${carrier} EXCLUDE_FROM_ALL)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_NAME cubecpp)
  set(CPACK_PACKAGE_VENDOR cubecpp)
  set(CPACK_PACKAGE_CONTACT cubecpp)
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY ${PROJECT_DESCRIPTION})
  set(CPACK_PACKAGE_DESCRIPTION "The library, its headers and cube-info.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libboost-dev (>= 1.74) | libboost1.81-dev")
  include(CPack)
endif()
