pkg_check_modules(libevent REQUIRED IMPORTED_TARGET GLOBAL libevent_core libevent_extra)

# Builds the files after `name` into `target` as the table `const struct http_file name[]`
# (http/http.h), in which each goes by its file name alone.
function(embed_files target name)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  foreach(path ${ARGN})
    cmake_path(GET path FILENAME file)
    string(MAKE_C_IDENTIFIER ${name}_${file} symbol)
    string(APPEND contents "HTTP_EMBED(${symbol}, \"${path}\");\n")
    string(APPEND rows "    {\"/${file}\", ${symbol}, ${symbol}_end},\n")
    set_property(SOURCE ${source} APPEND PROPERTY OBJECT_DEPENDS ${path})
    # A compiler cache sees only the source, so the source must change with the file.
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(SHA1 ${path} hash)
    string(APPEND contents "_Static_assert(1, \"${hash}\");\n")
  endforeach()
  file(CONFIGURE OUTPUT ${source} CONTENT "#include \"broker/gateway/http/http.h\"
${contents}const struct http_file ${name}[] = {\n${rows}    {0},\n};\n")
  # The link-time optimiser does not see the symbols that assembly defines.
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fno-lto)
  target_sources(${target} PRIVATE ${source})
endfunction()

room(PUBLIC http.h
     LIBRARIES PkgConfig::libevent)
