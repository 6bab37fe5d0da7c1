file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(freshet_client STATIC ${sources})
target_link_libraries(freshet_client PUBLIC freshet_proto)

# Built as a stranger would: C99, and with freshet.h alone.
add_executable(example-watch examples/watch.c)
set_target_properties(example-watch PROPERTIES C_STANDARD 99
                      INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(example-watch PRIVATE -Wpedantic)
target_link_libraries(example-watch PRIVATE freshet_client)
