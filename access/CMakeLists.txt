room(PUBLIC ceilings.h keyring.h token.h
     USES store/log store/admin
     LIBRARIES PkgConfig::libjwt PkgConfig::libcrypto)
