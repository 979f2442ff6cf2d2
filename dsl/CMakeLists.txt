cube_public_headers()
