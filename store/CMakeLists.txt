add_library(freshet_store STATIC backup.c batch.c blocks.c cache.c catalog.c disk.c entry.c
            envelope.c group.c history.c keyring.c overlay.c reader.c scan.c store.c update_log.c upkeep.c)
target_link_libraries(freshet_store PUBLIC freshet_proto PkgConfig::lmdb)
