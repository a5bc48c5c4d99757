/* A call of job_submit or job_modify: who makes it, and how it is answered. */
#include "slurm.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* A job that may not start is delayed for this long, which gives the next pass time to park it. */
#define DELAY_SECONDS 30

/* A thread's CPU clock names it without a system call, and ends with it. */
int32_t bursar_thread(void)
{
	clockid_t clock = 0;

	pthread_getcpuclockid(pthread_self(), &clock);
	return clock;
}

/* xmalloc writes a constant and the size before each block, and xfree clears the constant. */
struct block_header {
	size_t magic, size;
};

static const struct block_header *header_of(const void *block)
{
	return (const struct block_header *) block - 1;
}

/* The size is part of the mark, since a busy controller soon uses a freed block for something else. */
static size_t mark_of(const struct block_header *header)
{
	return header->magic ^ header->size;
}

/* From 24.11 threads are pooled, so the only sign that a request is over is that Slurm has freed it. The kernel reads
 * its mark for us, and fails where a direct read of freed memory could crash.
 */
bool bursar_has_answered(struct bursar_request_id request)
{
	struct block_header header = { 0 };
	struct iovec to = { &header, sizeof(header) }, from = { (void *) header_of((void *) request.address), sizeof(header) };

	if (clock_getres(request.thread, NULL))
		return true;
	return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 ? errno == EFAULT : mark_of(&header) != request.mark;
}

static enum bursar_priority_change priority_change(const job_desc_msg_t *from)
{
	if (from->priority == 0)
		return BURSAR_HOLDS;
	if (from->priority == INFINITE)
		return BURSAR_RELEASES;
	if (from->priority != NO_VAL || from->nice != NO_VAL)
		return BURSAR_SETS_PRIORITY;
	return BURSAR_KEEPS_PRIORITY;
}

struct bursar_call bursar_read_call(const struct bursar_description *description, uint32_t caller)
{
	const job_desc_msg_t *from = (const job_desc_msg_t *) description;

	return (struct bursar_call) {
		.request = { .thread = bursar_thread(), .address = (size_t) from, .mark = mark_of(header_of(from)) },
		.priority = priority_change(from),
		.by_root = !caller || caller == slurm_conf.slurm_user_id,
		.is_later_component = from->het_job_offset && from->het_job_offset != NO_VAL,
		.sets_begin_time = from->begin_time,
		.is_crontab = from->bitflags & CRON_JOB,
	};
}

static bool coordinates(uint32_t uid, char *account)
{
#if SINCE(23, 11)
	return assoc_mgr_is_user_acct_coord(acct_db_conn, uid, account, false);
#else
	return assoc_mgr_is_user_acct_coord(acct_db_conn, uid, account);
#endif
}

struct bursar_caller bursar_read_caller(const struct bursar_description *description, const struct bursar_record *record, uint32_t uid)
{
	const job_desc_msg_t *from = (const job_desc_msg_t *) description;
	const job_record_t *job = (const job_record_t *) record;

	return (struct bursar_caller) {
		.is_operator = validate_operator(uid),
		.is_owner = job->user_id == uid,
		.coordinates_account = coordinates(uid, job->account),
		.names_account = from->account,
		.coordinates_named_account = coordinates(uid, from->account),
	};
}

uint64_t bursar_minutes_to_end_time(const struct bursar_description *description, const struct bursar_record *record)
{
	const job_desc_msg_t *from = (const job_desc_msg_t *) description;
	const job_record_t *job = (const job_record_t *) record;

	if (!from->end_time || !IS_JOB_RUNNING(job) || job->time_limit >= NO_VAL)
		return BURSAR_UNSET;
	return MAX(job->time_limit + (from->end_time - job->end_time + 30) / 60, 1);
}

/* A request has no field for a reason or a system comment, so its site factor carries the mark. */
void bursar_park_at_submission(struct bursar_description *description)
{
	job_desc_msg_t *to = (job_desc_msg_t *) description;

	if (to->priority == NO_VAL) {
		to->priority = 0;
		to->site_factor = HELD_AT_SUBMISSION;
	} else if (to->priority) {
		/* A hold would lose the priority that was given. */
		to->begin_time = MAX(to->begin_time, time(NULL) + DELAY_SECONDS);
	}
}

void bursar_tell(char **message, const char *text, bool is_update)
{
	char *joined;

	/* On 22.05, job_modify has no such argument, and what stands in its place must not be touched. */
	if ((is_update && !SINCE(23, 2)) || !message)
		return;
	/* A plugin before ours may have had its say. */
	if (*message && asprintf(&joined, "%s\n%s", *message, text) >= 0) {
		xfree(*message);
		*message = xstrdup(joined);
		free(joined);
	} else if (!*message) {
		*message = xstrdup(text);
	}
}

/* sbatch tries again on some errors, such as ESLURM_NODES_BUSY. Of the numbers here, it does so only on EAGAIN. */
int bursar_error_number(enum bursar_code code)
{
	static const int numbers[] = {
		[BURSAR_CODE_POLICY] = ESLURM_ACCOUNTING_POLICY,
		[BURSAR_CODE_ACCESS] = ESLURM_ACCESS_DENIED,
		[BURSAR_CODE_ACCOUNT] = ESLURM_INVALID_ACCOUNT,
		[BURSAR_CODE_PARTITION] = ESLURM_INVALID_PARTITION_NAME,
		[BURSAR_CODE_PARTITION_CLOSED] = ESLURM_PARTITION_NOT_AVAIL,
		[BURSAR_CODE_QOS] = ESLURM_INVALID_QOS,
		[BURSAR_CODE_TIME_LIMIT] = ESLURM_INVALID_TIME_LIMIT,
		[BURSAR_CODE_TIME_MISSING] = ESLURM_MISSING_TIME_LIMIT,
		[BURSAR_CODE_NODES] = ESLURM_INVALID_NODE_COUNT,
		[BURSAR_CODE_SHAPE] = ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE,
		[BURSAR_CODE_MEMORY] = ESLURM_INVALID_TASK_MEMORY,
		[BURSAR_CODE_GRES] = ESLURM_INVALID_GRES,
		[BURSAR_CODE_FEATURE] = ESLURM_INVALID_FEATURE,
		[BURSAR_CODE_LICENSE] = ESLURM_INVALID_LICENSES,
		[BURSAR_CODE_TRY_AGAIN] = EAGAIN,
	};

	return numbers[code];
}
