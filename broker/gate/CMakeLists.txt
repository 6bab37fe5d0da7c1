file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(freshet_gate STATIC ${sources})
target_link_libraries(freshet_gate PUBLIC freshet_store PkgConfig::libczmq)
