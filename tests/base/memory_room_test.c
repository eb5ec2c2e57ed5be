/* On made-up files of /proc and /sys, in the test's own directory. */
#include "base/memory_room.h"

#include "base/fs.h"
#include "base/path.h"
#include "support/test.h"

#define V2_MOUNT "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1_NO_LIMIT "9223372036854771712\n"

static void put(const char *path, const char *contents) {
    stw_path parent;
    assert_ok(stw_path_parent(path, &parent));
    assert_ok(stw_fs_make_directories(parent.text));
    assert_ok(stw_fs_remove(path));
    write_text(path, contents);
}

static void join(const char *cgroups, const char *mounts) {
    put("proc/self/cgroup", cgroups);
    put("proc/self/mountinfo", text("22 1 8:1 / / rw - ext4 /dev/sda1 rw\n%s", mounts));
}

static void put_v2(const char *cgroup, const char *max, const char *high, int current) {
    put(text("sys/fs/cgroup%s/memory.max", cgroup), text("%s\n", max));
    put(text("sys/fs/cgroup%s/memory.high", cgroup), text("%s\n", high));
    put(text("sys/fs/cgroup%s/memory.current", cgroup), text("%d\n", current));
}

TEST(the_cgroup_with_the_least_room_decides) {
    join("0::/slurm/job:7/step\n", V2_MOUNT);
    put_v2("/slurm/job:7/step", "max", "max", 100);
    assert_int_equal(stw_cgroup_room("."), STW_UNLIMITED);
    put_v2("/slurm/job:7", "1000", "max", 300);
    assert_int_equal(stw_cgroup_room("."), 700);
    put_v2("/slurm", "5000", "max", 4500);
    assert_int_equal(stw_cgroup_room("."), 500);
    put_v2("/slurm/job:7/step", "900", "400", 100);
    assert_int_equal(stw_cgroup_room("."), 300);
    put_v2("/slurm/job:7/step", "900", "400", 450);
    assert_int_equal(stw_cgroup_room("."), 0);
}

TEST(clean_page_cache_is_room_and_shared_memory_is_not) {
    join("0::/\n", V2_MOUNT); /* as in a container's namespace */
    put_v2("", "1000", "max", 990);
    put("sys/fs/cgroup/memory.stat", "anon 190\nfile 800\nshmem 300\nfile_dirty 40\n"
                                     "file_writeback 10\ninactive_file 400\nactive_file 100\n"
                                     "workingset_refault_file 7\n");
    assert_int_equal(stw_cgroup_room("."), 460);
}

TEST(version_1_is_read_beside_a_version_2_without_the_controller) {
    join("5:cpu,cpuacct:/other\n4:hugetlb,memory:/jobs/7\n1:name=systemd:/\n0::/\n",
         "31 24 0:27 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
         "32 24 0:28 / /cg/my\\040memory rw - cgroup cgroup rw,hugetlb,memory\n" V2_MOUNT);
    put("cg/cpu/jobs/7/memory.limit_in_bytes", "1\n");
    put("cg/my memory/jobs/7/memory.limit_in_bytes", V1_NO_LIMIT);
    assert_int_equal(stw_cgroup_room("."), STW_UNLIMITED);
    put("cg/my memory/jobs/memory.limit_in_bytes", "1000\n");
    put("cg/my memory/jobs/memory.usage_in_bytes", "900\n");
    put("cg/my memory/jobs/memory.stat", "inactive_file 1\nactive_file 2\ntotal_dirty 50\n"
                                         "total_inactive_file 300\ntotal_active_file 100\n");
    assert_int_equal(stw_cgroup_room("."), 450);
}

TEST(a_container_of_version_1_sees_its_own_cgroup_and_the_limit_above_it) {
    join("4:memory:/pods/a\n", "32 24 0:28 /pods/a /cg ro master:9 - cgroup cgroup rw,memory\n");
    put("cg/memory.limit_in_bytes", V1_NO_LIMIT);
    put("cg/memory.usage_in_bytes", "200\n");
    put("cg/memory.stat", "hierarchical_memory_limit 1000\nhierarchical_memsw_limit 2000\n");
    assert_int_equal(stw_cgroup_room("."), 800);
}

TEST(the_limit_of_another_cgroup_is_not_taken) {
    put_v2("", "1000", "max", 0);
    join("0::/../other\n", V2_MOUNT);
    assert_int_equal(stw_cgroup_room("."), STW_UNLIMITED);
    join("0::/jobs/70\n", "30 24 0:26 /jobs/7 /sys/fs/cgroup rw - cgroup2 none rw\n");
    assert_int_equal(stw_cgroup_room("."), STW_UNLIMITED);
}

TEST(missing_and_garbled_files_set_no_limit) {
    assert_int_equal(stw_cgroup_room("."), STW_UNLIMITED);
    assert_true(stw_find_memory_room(".").resident < STW_UNLIMITED);
    join("\n:\nnonsense\n0::/\n", " - cgroup2\n - cgroup\n1 2 3 \\ \\9 - cgroup2 \n" V2_MOUNT);
    put_v2("", "", "-1", 0);
    assert_int_equal(stw_cgroup_room("."), STW_UNLIMITED);
}

TEST(the_room_is_what_is_left_beside_the_peak_of_the_process) {
    put("proc/meminfo", "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:    4000 kB\n");
    put("proc/self/status", "Name:\tloop\nVmHWM:\t     700 kB\nVmRSS:\t     200 kB\n");
    assert_int_equal(stw_find_memory_room(".").resident, 3500 * 1024);
    join("0::/\n", V2_MOUNT);
    put_v2("", "1024000", "max", 200 * 1024);
    assert_int_equal(stw_find_memory_room(".").resident, 300 * 1024);
}

RUN_TESTS(CASE(the_cgroup_with_the_least_room_decides),
          CASE(clean_page_cache_is_room_and_shared_memory_is_not),
          CASE(version_1_is_read_beside_a_version_2_without_the_controller),
          CASE(a_container_of_version_1_sees_its_own_cgroup_and_the_limit_above_it),
          CASE(the_limit_of_another_cgroup_is_not_taken),
          CASE(missing_and_garbled_files_set_no_limit),
          CASE(the_room_is_what_is_left_beside_the_peak_of_the_process))
