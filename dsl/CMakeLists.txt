cube_public_headers()
cube_layer(cube_dsl async.cpp cooperative.cpp fragment.cpp mma.cpp tile.cpp variant.cpp)
