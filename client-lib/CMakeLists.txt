# The project's own programs link this, as they use base/ and proto/ too.
# The rooms in this folder implement freshet.h between them, so it brings them all.
room(PUBLIC freshet.h lsn.h
     USES client-lib/common client-lib/events client-lib/connection
     LIBRARIES freshet_client_lib_functions)

# Everyone else gets one object that has what it needs of those, with only the names in freshet.h
# left global, so that not even static linking can clash with a program's own `buffer_free`.
set(object ${CMAKE_CURRENT_BINARY_DIR}/freshet.o)
get_property(rooms_so_far GLOBAL PROPERTY rooms)
foreach(target ${rooms_so_far})
  if(target MATCHES client_lib)
    list(APPEND own_archives $<TARGET_FILE:${target}>)
  else()
    list(APPEND shared_archives $<TARGET_FILE:${target}>)
  endif()
endforeach()
add_custom_command(
  OUTPUT ${object}
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib ${whole_library} -o ${object} -Wl,--whole-archive
          ${own_archives} -Wl,--no-whole-archive -Wl,--start-group ${shared_archives}
          -Wl,--end-group
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${object}
  DEPENDS ${rooms_so_far})
add_custom_target(freshet_object DEPENDS ${object})

add_library(freshet_shared SHARED ${object})
add_library(freshet_static STATIC ${object})
set_target_properties(freshet_shared PROPERTIES EXPORT_NAME client VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(freshet_static PROPERTIES EXPORT_NAME client_static)
add_library(freshet::client ALIAS freshet_shared)
add_library(freshet::client_static ALIAS freshet_static)

configure_file(freshet.h include/freshet.h COPYONLY) # Alone, so that it brings no other header.
set(needs ${libzmq_LDFLAGS} ${libprotobuf-c_LDFLAGS} ${jansson_LDFLAGS} ${libsodium_LDFLAGS}
          ${libutf8proc_LDFLAGS} -lm -pthread)
foreach(library freshet_shared freshet_static)
  add_dependencies(${library} freshet_object)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME freshet LINKER_LANGUAGE C)
  target_link_libraries(${library} PRIVATE ${needs})
  target_include_directories(${library} INTERFACE
                             $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
target_link_options(freshet_shared PRIVATE LINKER:--exclude-libs,ALL)

list(JOIN needs " " private_libraries)
file(RELATIVE_PATH prefix_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(freshet.pc.in freshet.pc @ONLY)
