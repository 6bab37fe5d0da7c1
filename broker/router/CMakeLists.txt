file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(freshet_router STATIC ${sources})
target_link_libraries(freshet_router PUBLIC freshet_gate PkgConfig::libjwt PkgConfig::libcrypto)
