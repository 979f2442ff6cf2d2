set(generated)
function(cube_tablegen output)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/include/${output})
  add_custom_command(OUTPUT ${path}
    COMMAND ${CUBE_TBLGEN} ${ARGN} -I ${CUBE_LLVM_INCLUDE} -I ${CMAKE_CURRENT_SOURCE_DIR}
            --write-if-changed -o ${path} ${CMAKE_CURRENT_SOURCE_DIR}/dialect.td
    DEPENDS dialect.td tile_ops.td VERBATIM)
  set(generated ${generated} ${path} PARENT_SCOPE)
endfunction()

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include)
foreach(part dialect enum typedef op)
  cube_tablegen(cube_${part}.h.inc -gen-${part}-decls)
  cube_tablegen(cube_${part}.cpp.inc -gen-${part}-defs)
endforeach()

cube_public_headers()
cube_layer(cube_ir ${generated}
  build.cpp cooperative_mma.cpp dialect.cpp errors.cpp fold.cpp fragment_layout.cpp
  mirrored_enums.cpp numbers.cpp stopwatch.cpp syntax.cpp verify.cpp verify_tiles.cpp
  trace/arithmetic.cpp trace/bodies.cpp trace/collective.cpp trace/control.cpp
  trace/conversions.cpp trace/memory.cpp trace/output.cpp trace/promotion.cpp trace/replay.cpp
  trace/roles.cpp trace/source_text.cpp trace/tiles.cpp trace/tracer.cpp trace/values.cpp)
target_include_directories(cube_ir SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/include)
target_link_libraries(cube_ir PUBLIC cube_llvm)
target_precompile_headers(cube_ir PRIVATE upstream.hpp)
