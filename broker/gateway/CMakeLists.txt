pkg_check_modules(libevent REQUIRED IMPORTED_TARGET GLOBAL libevent_core libevent_extra)

# Builds the files after `folder`, named relative to it, into `target` as the table
# `const struct http_file name[]` (http/http.h).
function(embed_files target name folder)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  foreach(file ${ARGN})
    string(MAKE_C_IDENTIFIER ${name}_${file} symbol)
    string(APPEND contents "HTTP_EMBED(${symbol}, \"${folder}/${file}\");\n")
    string(APPEND rows "    {\"/${file}\", ${symbol}, ${symbol}_end},\n")
    set_property(SOURCE ${source} APPEND PROPERTY OBJECT_DEPENDS ${folder}/${file})
    # A compiler cache sees only the source, so the source must change with the file.
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
    file(SHA1 ${folder}/${file} hash)
    string(APPEND contents "_Static_assert(1, \"${hash}\");\n")
  endforeach()
  file(CONFIGURE OUTPUT ${source} CONTENT "#include \"broker/gateway/http/http.h\"
${contents}const struct http_file ${name}[] = {\n${rows}    {0},\n};\n")
  target_sources(${target} PRIVATE ${source})
endfunction()

# The HTTP server alone, which knows nothing of the gateway's routes.
file(GLOB sources CONFIGURE_DEPENDS http/*.c)
add_library(freshet_http STATIC ${sources})
target_link_libraries(freshet_http PUBLIC freshet_client PkgConfig::libevent)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(freshet_gateway STATIC ${sources})
target_link_libraries(freshet_gateway PUBLIC freshet_http)

# All that is in public/ is served to anyone, from the root.
set(public ${CMAKE_CURRENT_SOURCE_DIR}/public)
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${public} ${public}/*)
embed_files(freshet_gateway gateway_files ${public} ${files})
