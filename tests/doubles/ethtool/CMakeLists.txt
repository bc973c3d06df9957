add_library(tb_ethtool_shim MODULE ethtool_shim.c)
