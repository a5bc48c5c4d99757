/* The boundary between Slurm and bursar's Rust: flat copies of Slurm's records, alike in every release.
 *
 * Strings are borrowed from Slurm. They are NULL where unset, and last as long as the lock that guards them.
 * Numbers are BURSAR_UNSET where Slurm has NO_VAL, or no limit.
 * A function that fills a list returns how many there are, which may be more than it had room for.
 *
 * These headers include none of Slurm's. Any edit to them changes the build id, which the shim and the library compare.
 */
#ifndef BURSAR_H
#define BURSAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static const uint64_t BURSAR_UNSET = UINT64_MAX;

/* Slurm's own types, which only the shim looks into. */
struct bursar_description;
struct bursar_record;

#include "bursar/process.h"
#include "bursar/request.h"
#include "bursar/hook.h"
#include "bursar/jobs.h"
#include "bursar/cluster.h"
#include "bursar/accounting.h"

#endif
