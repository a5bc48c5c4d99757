/* This file is part of libbursar.so. It makes each of the library's references to the shim a weak one, which stable Rust
 * cannot do. Otherwise a shim that lacks one function would fail to load, and slurmctld would not start.
 *
 * Rust calls `imported_NAME`. The dynamic linker replaces that with the address of the shim's `NAME` when it loads the
 * library, so a call costs nothing extra. build.rs writes the list of names.
 */
#include <stddef.h>

#include "shim_functions.h"

typedef void function(void);

#define IMPORT(name) \
	extern function name __attribute__((weak)); \
	__attribute__((used)) static function *find_##name(void) { return name; } \
	function imported_##name __attribute__((ifunc("find_" #name)));
SHIM_FUNCTIONS(IMPORT)

const char *missing_shim_function(void)
{
#define CHECK(name) if (!name) return #name;
	SHIM_FUNCTIONS(CHECK)
	return NULL;
}
