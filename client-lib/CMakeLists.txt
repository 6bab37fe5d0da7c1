file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(freshet_client STATIC ${sources})
target_link_libraries(freshet_client PUBLIC freshet_proto)
