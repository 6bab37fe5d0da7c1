room(PUBLIC catalog.h checksum.h disk.h envelope.h fact.h group.h history.h wal.h
     USES store/admin
     LIBRARIES PkgConfig::lmdb)
