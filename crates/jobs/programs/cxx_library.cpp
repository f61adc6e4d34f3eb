// Runs on another MPI's library of the C++ bindings, which MPI 3.0 removed.
#include <mpi.h>

#include <cstdio>
#include <stdexcept>

static void check(bool condition, const char *what) {
    if (!condition) throw std::logic_error(what);
}

static void add(const void *from, void *into, int length, const MPI::Datatype &) {
    for (int i = 0; i < length; i++) static_cast<int *>(into)[i] += static_cast<const int *>(from)[i];
}

static int next_letter(const MPI::Comm &, int, void *, void *old, void *copy, bool &flag) {
    *static_cast<char **>(copy) = static_cast<char *>(old) + 1;
    flag = true;
    return MPI::SUCCESS;
}

int main() {
    MPI::Init();
    char letters[] = "ab", *found;
    int keyval = MPI::Comm::Create_keyval(next_letter, MPI::Comm::NULL_DELETE_FN, nullptr);
    MPI::COMM_WORLD.Set_attr(keyval, letters);
    MPI::Intracomm copy = MPI::COMM_WORLD.Dup();
    check(copy.Get_attr(keyval, &found) && *found == 'b', "copied attribute");

    MPI::Op op;
    op.Init(add, true);
    int one = 1, total, rank = copy.Get_rank();
    copy.Allreduce(&one, &total, 1, MPI::INT, op);
    op.Free();
    check(total == copy.Get_size(), "operation");

    MPI::Finalize();
    std::printf("rank %d passed\n", rank);
}
