add_library(freshet_base STATIC arena.c background.c base64.c buffer.c clock.c database_clock.c
            decimal.c error.c file.c hash.c instant.c json.c json_numbers.c log.c machine.c memory.c
            meter.c port.c process.c quota.c settings.c table.c tree.c value.c vector.c)
target_link_libraries(freshet_base PUBLIC PkgConfig::jansson PkgConfig::libsodium
                      PkgConfig::libutf8proc Threads::Threads m)
