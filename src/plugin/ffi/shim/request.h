#ifndef BURSAR_SHIM_REQUEST_H
#define BURSAR_SHIM_REQUEST_H

#include "slurm.h"

/* The request that a job's record stands for. */
void read_record(const job_record_t *from, struct bursar_request *request);

#endif
