# A room is a folder of C files with one job and one library, named after it: store/read/ makes
# freshet_store_read. Its CMakeLists.txt says what it shows and what it may touch:
#
#   room([SHARED_BY_ALL] [PUBLIC header…] [USES room…] [LIBRARIES library…])
#
# Other rooms may include only its PUBLIC headers, and only if it is among their USES. Every header
# of a room that is SHARED_BY_ALL is open to all rooms after it. tests/rooms/check.sh holds the
# sources to this, and to the order of the rooms in the top CMakeLists.txt.
set(room_list ${PROJECT_BINARY_DIR}/rooms.txt)
file(WRITE ${room_list} "")

function(room_target folder result)
  string(MAKE_C_IDENTIFIER freshet_${folder} target)
  set(${result} ${target} PARENT_SCOPE)
endfunction()

function(room)
  cmake_parse_arguments(arg SHARED_BY_ALL "" "PUBLIC;USES;LIBRARIES" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  room_target(${folder} target)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$") # So that tests can link all the rest.
  add_library(${target} STATIC ${sources})
  get_property(shared GLOBAL PROPERTY shared_rooms)
  target_link_libraries(${target} PUBLIC ${shared} ${arg_LIBRARIES})
  foreach(used ${arg_USES})
    room_target(${used} used_target)
    target_link_libraries(${target} PUBLIC ${used_target})
  endforeach()
  set_property(GLOBAL APPEND PROPERTY rooms ${target})
  if(arg_SHARED_BY_ALL)
    set_property(GLOBAL APPEND PROPERTY shared_rooms ${target})
    set(arg_PUBLIC "*")
  endif()
  list(JOIN arg_PUBLIC " " public)
  list(JOIN arg_USES " " uses)
  file(APPEND ${room_list} "${folder}|${public}|${uses}\n")
endfunction()
