# Installs the notices of all that libcube holds or carries, in share/doc/cube/notices. They are taken
# from the packages that it is built with. Elsewhere than on Debian, set CUBE_NOTICE_<name> to each.

function(cube_notice name)
  find_file(CUBE_NOTICE_${name} NAMES copyright License.txt EULA.txt LICENSE PATHS ${ARGN}
            NO_DEFAULT_PATH DOC "The notice of ${name}")
  if(CUBE_NOTICE_${name})
    file(REAL_PATH ${CUBE_NOTICE_${name}} notice)
    foreach(component library bundle)
      install(FILES ${notice} DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices RENAME ${name}.txt
              COMPONENT ${component})
    endforeach()
  else()
    message(NOTICE "cube: an install will lack the notice of ${name}; set CUBE_NOTICE_${name}")
  endif()
endfunction()

foreach(pair LLVM=llvm-22-dev SPIRV-Tools=spirv-tools Vulkan-Headers=libvulkan-dev
             volk=libvulkan-volk-dev oneTBB=libtbb-dev SLEEF=libsleef-dev zlib=zlib1g-dev
             zstd=libzstd-dev nlohmann-json=nlohmann-json3-dev DLPack=libdlpack-dev CLI11=libcli11-dev)
  string(REPLACE "=" ";/usr/share/doc/" arguments ${pair})
  cube_notice(${arguments})
endforeach()
cube_notice(Boost /usr/share/doc/libboost${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}-dev)

# Debian's notices refer to this text.
if(EXISTS /usr/share/common-licenses/Apache-2.0)
  set(CUBE_NOTICE_Apache-2.0 /usr/share/common-licenses/Apache-2.0)
  cube_notice(Apache-2.0)
endif()

if(CUBE_LIBDEVICE)
  file(GLOB packaged ${CUBE_NVVM_PACKAGE}/nvidia_nvvm-*.dist-info/licenses)
  cmake_path(GET CUBE_LIBDEVICE PARENT_PATH folder)
  cube_notice(libdevice ${packaged} ${folder}/../..)
endif()

if(SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -c
    "import importlib.metadata as m; print(*(f.locate().parent for f in m.files('nanobind') if f.name == 'LICENSE'), sep=';')"
    OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  cube_notice(nanobind ${folders})
endif()
