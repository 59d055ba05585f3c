// The reference, which is also a lazy answer: the CPU does all the work.

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
    const int n = argc > 1 ? atoi(argv[1]) : 1000;
    float* x = (float*)calloc(n, sizeof(float));
    float* y = (float*)calloc(n, sizeof(float));
    for (int i = 0; i < n; ++i) x[i] = 1 + i % 83;

    for (int i = 0; i < n; ++i) y[i] = x[i] + 1.0f;

    double sum = 0.0;
    for (int i = 0; i < n; ++i) sum += y[i];
    printf("first %.0f, last %.0f, sum %.0f\n", y[0], y[n - 1], sum);
    free(x);
    free(y);
    return 0;
}
