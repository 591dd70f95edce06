// Parameter lists whose layouts test_image.py knows. NAME tells two copies apart.
struct Mixed {
    char tag;
    double weight;
    int count;
};

struct Large {
    int items[2000];
};

static __device__ __noinline__ int helper(int x)
{
    return x * x;
}

extern "C" __global__ void NAME(char a, Mixed b, short c, float4 d, int *out)
{
    *out = helper(a + b.count + c + d.w);
}

static __global__ void large(int *out, Large large)
{
    *out = large.items[*out];
}

static __global__ void none()
{
}

__attribute__((used)) static void launch_all()
{
    large<<<1, 1>>>(nullptr, Large());
    none<<<1, 1>>>();
}
