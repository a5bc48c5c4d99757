/* The jobs that exist: reading their records, parking them and setting their priority. */
#include "request.h"

#include <time.h>

/* How many records are fetched into the cache before the first of them is read. */
#define AHEAD 16

static struct bursar_glimpse glimpse(const job_record_t *job)
{
	uint32_t tasks = job->array_recs ? job->array_recs->task_cnt : 0;
	/* Backfill keeps moving a pending job's start time, which is only a forecast. */
	uint64_t start = IS_JOB_PENDING(job) ? job->priority == 0 : (uint64_t) job->start_time;
	uint64_t parts[] = { job->job_state, start, job->resize_time, job->restart_cnt, job->time_limit, tasks, job->priority ? 0 : job->state_reason };
	uint64_t mixed = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		mixed = (mixed ^ parts[i] ^ mixed >> 29) * 0x9e3779b97f4a7c15u + 1;
	return (struct bursar_glimpse) { .id = job->job_id, .fingerprint = (uint32_t) (mixed >> 32), .array_tasks = tasks };
}

struct walk {
	struct bursar_glimpse *list;
	size_t room, count;
	const job_record_t *fetched[AHEAD];
};

static void finish_glimpse(struct walk *walk, size_t index)
{
	if (index < walk->room)
		walk->list[index] = glimpse(walk->fetched[index % AHEAD]);
}

/* A record spans many cache lines. Asking for them early lets the misses overlap, and halves the time under the lock. */
static int take_glimpse(void *item, void *state)
{
	const job_record_t *job = item;
	struct walk *walk = state;

	if (walk->count >= AHEAD)
		finish_glimpse(walk, walk->count - AHEAD);
	walk->fetched[walk->count++ % AHEAD] = job;
	__builtin_prefetch(&job->array_recs);
	__builtin_prefetch(&job->job_id);
	__builtin_prefetch(&job->job_state);
	__builtin_prefetch(&job->priority);
	__builtin_prefetch(&job->resize_time);
	__builtin_prefetch(&job->restart_cnt);
	__builtin_prefetch(&job->time_limit);
	return 0;
}

size_t bursar_glimpses(struct bursar_glimpse *list, size_t room)
{
	struct walk walk = { .list = list, .room = room };

	list_for_each_ro(job_list, take_glimpse, &walk);
	for (size_t index = walk.count > AHEAD ? walk.count - AHEAD : 0; index < walk.count; index++)
		finish_glimpse(&walk, index);
	return walk.count;
}

size_t bursar_job_count(void)
{
	return list_count(job_list);
}

int64_t bursar_jobs_changed(void)
{
	return last_job_update;
}

struct bursar_record *bursar_find_job(uint32_t id)
{
	return (struct bursar_record *) find_job_record(id);
}

/* In sacct's words. */
static const char *end_state(const job_record_t *job)
{
	static const char *const words[JOB_END] = {
		[JOB_PENDING] = "REQUEUED", [JOB_COMPLETE] = "COMPLETED", [JOB_CANCELLED] = "CANCELLED",
		[JOB_FAILED] = "FAILED", [JOB_TIMEOUT] = "TIMEOUT", [JOB_NODE_FAIL] = "NODE_FAIL",
		[JOB_PREEMPTED] = "PREEMPTED", [JOB_BOOT_FAIL] = "BOOT_FAIL", [JOB_DEADLINE] = "DEADLINE",
		[JOB_OOM] = "OUT_OF_MEMORY",
	};
	uint32_t base = job->job_state & JOB_STATE_BASE;

	return IS_JOB_RESIZING(job) ? "RESIZING" : base < JOB_END ? words[base] : NULL;
}

static enum bursar_phase phase(const job_record_t *job, bool is_ending)
{
	/* A job cancelled in the queue may still carry the allocation of an earlier run, but has no nodes. */
	bool has_run = job->nodes && job->start_time && job->tres_fmt_alloc_str;

	if (IS_JOB_REVOKED(job))
		return BURSAR_NEVER_RAN;
	if (IS_JOB_PENDING(job) && !(is_ending && has_run))
		return BURSAR_PENDING;
	if (!has_run)
		return BURSAR_NEVER_RAN;
	if (is_ending)
		return IS_JOB_RESIZING(job) ? BURSAR_RESIZING : BURSAR_ENDED;
	/* Slurm moves the start time once the nodes have booted. */
	if (IS_JOB_RUNNING(job))
		return IS_JOB_CONFIGURING(job) ? BURSAR_BOOTING : BURSAR_RUNNING;
	return IS_JOB_SUSPENDED(job) ? BURSAR_SUSPENDED : BURSAR_ENDED;
}

static enum bursar_hold hold(const job_record_t *job)
{
	if (job->priority)
		return BURSAR_NOT_HELD;
	if (job->site_factor == HELD_AT_SUBMISSION)
		return BURSAR_HELD_AT_SUBMISSION;
	return job->state_reason == WAIT_HELD_USER ? BURSAR_HELD_BY_USER : BURSAR_HELD_BY_ADMIN;
}

/* Subtracting tot_sus_time would go negative for a job that was killed while suspended. */
static int64_t seconds_run(const job_record_t *job, int64_t until)
{
	if (IS_JOB_SUSPENDED(job))
		return job->pre_sus_time;
	return job->suspend_time ? job->pre_sus_time + MAX(until - job->suspend_time, 0) : until - job->start_time;
}

void bursar_read_job(const struct bursar_record *record, bool is_ending, int64_t now, struct bursar_job *job)
{
	const job_record_t *from = (const job_record_t *) record;
	bool is_task = from->array_task_id != NO_VAL;

	job->glimpse = glimpse(from);
	job->phase = phase(from, is_ending);
	job->hold = hold(from);
	job->label_mark = is_task ? '_' : from->het_job_id ? '+' : 0;
	job->label_whole = is_task ? from->array_job_id : from->het_job_id;
	job->label_part = is_task ? from->array_task_id : from->het_job_offset;
	job->leader = from->het_job_id;
	job->submitted = from->details ? from->details->submit_time : 0;
	job->started = from->start_time;
	job->resized = from->resize_time;
	/* The end time of a live job is a forecast. */
	job->ended = job->phase == BURSAR_ENDED ? from->end_time : job->phase == BURSAR_RESIZING ? from->resize_time : now;
	job->seconds = MAX(seconds_run(from, job->ended), 0);
	job->site_factor = from->site_factor - NICE_OFFSET;
	job->backfilled = from->db_flags & SLURMDB_JOB_FLAG_BACKFILL;
	job->requeued = from->restart_cnt > 0;
	job->state = end_state(from);
	job->allocation = job->phase == BURSAR_PENDING ? NULL : from->tres_fmt_alloc_str;
	job->reason = from->priority ? NULL : from->state_desc;
	read_record(from, &job->request);
	if (job->phase != BURSAR_PENDING && from->time_limit == NO_VAL && from->part_ptr && from->part_ptr->max_time != INFINITE)
		job->request.counts[BURSAR_TIME_LIMIT] = from->part_ptr->max_time;
}

static void explain(job_record_t *job, uint32_t why, const char *text)
{
	job->state_reason = why;
	xfree(job->state_desc);
	job->state_desc = xstrdup(text);
	if (job->site_factor == HELD_AT_SUBMISSION)
		job->site_factor = NICE_OFFSET;
	last_job_update = time(NULL);
}

void bursar_park(struct bursar_record *record, const char *reason)
{
	job_record_t *job = (job_record_t *) record;

	job->priority = 0;
	job->direct_set_prio = 1;
	explain(job, WAIT_HELD, reason);
}

void bursar_release(struct bursar_record *record)
{
	job_record_t *job = (job_record_t *) record;

	explain(job, WAIT_NO_REASON, NULL);
	job->direct_set_prio = 0;
	set_job_prio(job);
}

/* Slurm then makes it an admin's hold, if an admin asked for it. */
void bursar_hand_over(struct bursar_record *record)
{
	explain((job_record_t *) record, WAIT_HELD_USER, NULL);
}

void bursar_set_site_factor(struct bursar_record *record, uint32_t factor)
{
	((job_record_t *) record)->site_factor = NICE_OFFSET + factor;
}

/* set_job_prio would let a held job run, and undo a priority that an admin has set. */
static bool is_prioritized(const job_record_t *job)
{
	return job && IS_JOB_PENDING(job) && job->priority && !job->direct_set_prio;
}

/* In batches, so that the cache misses overlap, as in a walk. */
void bursar_set_site_factors(const struct bursar_factor *list, size_t count)
{
	job_record_t *jobs[AHEAD];

	for (size_t batch; (batch = MIN(count, AHEAD)); list += batch, count -= batch) {
		for (size_t i = 0; i < batch; i++) {
			if (!(jobs[i] = find_job_record(list[i].id)))
				continue;
			__builtin_prefetch(&jobs[i]->direct_set_prio);
			__builtin_prefetch(&jobs[i]->job_state);
			__builtin_prefetch(&jobs[i]->priority);
			__builtin_prefetch(&jobs[i]->site_factor, 1);
		}
		for (size_t i = 0; i < batch; i++)
			if (is_prioritized(jobs[i]))
				jobs[i]->site_factor = NICE_OFFSET + list[i].factor;
	}
}

void bursar_reprioritize(uint32_t id, uint32_t factor)
{
	job_record_t *job = find_job_record(id);

	if (!is_prioritized(job))
		return;
	job->site_factor = NICE_OFFSET + factor;
	set_job_prio(job);
	last_job_update = time(NULL);
}
