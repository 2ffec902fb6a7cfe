typedef struct {
    int rank;
    int flags;
} demo_view;

int demo_add(int a, int b);
int demo_rank(const demo_view *view);
