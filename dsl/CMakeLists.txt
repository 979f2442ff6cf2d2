cube_public_headers()
cube_layer(cube_dsl async.cpp matrix.cpp mma.cpp tile.cpp)
