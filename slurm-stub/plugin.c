/* Loads the library in each of its roles, from the folder `plugins`, with the checks that Slurm makes. */
#include "stub.h"

#include <dlfcn.h>

struct plugin plugin;

static void *symbol(void *library, const char *name)
{
	void *found = dlsym(library, name);

	if (!found)
		die("the library lacks a symbol", name);
	return found;
}

static void *load(const char *path)
{
	void *library = dlopen(path, RTLD_LAZY);

	if (!library)
		die("cannot load the library", dlerror());
	symbol(library, "plugin_name");
	symbol(library, "plugin_type");
	if (*(uint32_t *) symbol(library, "plugin_version") != SLURM_VERSION_NUMBER)
		die("the library is for another release", path);
	plugin.init = symbol(library, "init");
	plugin.fini = symbol(library, "fini");
	if (plugin.init() != SLURM_SUCCESS)
		die("init failed", path);
	return library;
}

void load_plugin(bool with_jobcomp)
{
	void *library = load("plugins/job_submit_bursar.so");

	plugin.submit = symbol(library, "job_submit");
	plugin.modify = symbol(library, "job_modify");

	lock_jobs(WRITE_LOCK);
	library = load("plugins/site_factor_bursar.so");
	plugin.set_factor = symbol(library, "site_factor_p_set");
	plugin.update_factors = symbol(library, "site_factor_p_update");
	if (!SINCE(24, 5))
		symbol(library, "site_factor_p_reconfig");
	if (with_jobcomp) {
		library = load("plugins/jobcomp_bursar.so");
		symbol(library, "jobcomp_p_set_location");
		symbol(library, "jobcomp_p_get_jobs");
		if (SINCE(25, 5))
			symbol(library, "jobcomp_p_record_job_start");
		plugin.record_end = symbol(library, SINCE(25, 5) ? "jobcomp_p_record_job_end" : "jobcomp_p_log_record");
	}
	unlock_jobs();
}
