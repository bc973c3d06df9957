# Run by the build: writes to OUTPUT a linker script that exports the functions which HEADERS declare.
foreach(header IN LISTS HEADERS)
    file(READ ${header} text)
    string(REGEX MATCHALL "\n[A-Za-z][A-Za-z0-9_ ]* \\**tb_[a-z0-9_]+\\(" declarations "${text}")
    list(FILTER declarations EXCLUDE REGEX "^\n(static|typedef) ")
    list(TRANSFORM declarations REPLACE ".*[ *](tb_[a-z0-9_]+)\\($" "\\1")
    list(APPEND functions ${declarations})
endforeach()
file(WRITE ${OUTPUT} "{ global: ${functions}; local: *; };\n")
