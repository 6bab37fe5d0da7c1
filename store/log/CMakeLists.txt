room(PUBLIC catalog.h checksum.h disk.h envelope.h fact.h group.h history.h secret.h wal.h
     LIBRARIES PkgConfig::lmdb)
