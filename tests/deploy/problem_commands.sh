#!/usr/bin/env bash
# Problem strings in each command.
# shellcheck source=tests/deploy/common.sh
source "$(dirname "$0")/common.sh"

cat >list <<END
op:conv,c=8,h=9,w=7,k=12,r=3,s=2,pad=1,stride=1:2,groups=1:4,layout=nchw:nhwc
op:conv,n=2,c=3,h=9,k=4,r=3,dilation=2,dtype=f64
op:argsort,n=0
op:argsort,n=7:5000,segments=7,order=ascending:descending,dtype=f32:i32
op:scan,n=5000,exclusive=0:1,reverse=0:1,dtype=f32:i64
op:nms,boxes=1:900,classes=3,batch=2,limit=7:999,score=0:0.01
END
expect 'selected +ok +equal' kiln verify list
expect_refusal '1 of 2 problems failed.*first is op:dot,n=999' kiln verify op:dot,n=0:999 --tolerance 0

# Made-up inputs are saved, and give the same answer when they are given back.
expect 'made_up_a.npy: float32\[3,5\]' kiln run op:gemm,m=3,n=4,k=5 -o first
kiln run op:gemm,m=3,n=4,k=5 -i first/made_up_a.npy -i first/made_up_b.npy -o second
cmp first/output_0.npy second/output_0.npy
expect_refusal "input 'c' is not given" kiln run op:gemm,m=3,n=4,k=5,beta=1 -i first/made_up_a.npy -i first/made_up_b.npy
expect_refusal 'as a key and by --input' kiln run op:scal,n=3,alpha=2 -i alpha=first/made_up_alpha.npy --synthetic
expect 'c +ok' kiln verify op:gemm,m=3,n=4,k=5 --const b=first/made_up_b.npy
expect_refusal "'a' is float32\[3,5\], but the file holds" kiln verify op:gemm,m=3,n=4,k=5 --const a=first/made_up_b.npy
expect 'b +ok.*b +ok' kiln verify op:trsm,n=5:100 --const alpha=first/made_up_alpha.npy
expect 'sweep/dot_n2/output_0.npy' kiln run op:dot,n=1:2 -o sweep

kiln compile op:gemm,m=3,n=4,k=5 -o gemm.kiln
kiln-run run gemm.kiln -o third -i first/made_up_{alpha,a,b,beta,c}.npy
cmp first/output_0.npy third/output_0.npy
expect_refusal 'a module holds one problem' kiln compile op:dot,n=1:2 -o dot.kiln

expect '"problem": "op:gemm,n=9".*"blocked"' kiln inspect op:gemm,n=8:9 --json
expect '^\{.*"median_ms".*"share_of_roofline"' kiln bench op:scan,n=100 --seconds 0 --json
expect 'op:gemm,n=64 .*% +arithmetic' kiln bench op:gemm,n=0:64 --seconds 0.02 --threads 1 --report gemm.html
expect 'Efficiency against size' cat gemm.html
expect_refusal 'is the model itself' kiln bench list --report list
expect_refusal 'op:gemm,n=100000: .*GiB' kiln bench op:gemm,n=3:100000 --seconds 1000
expect '"bytes": 16\.0' kiln bench op:gemm,n=1 -i beta=first/made_up_alpha.npy --seconds 0 --json
expect_refusal 'the keys of gemm are m, n, k' kiln bench op:gemm,n=8,tranza=t
expect_refusal 'no effect on a problem' kiln bench op:gemm,n=8 --shape a:8x8

kiln tune op:gemm,n=24:40 --threads 1 --log tuned.jsonl --budget 8s
expect 'gemm_n24.o.*gemm_n40.o' kiln emit op:gemm,n=24:40 --log tuned.jsonl --require-tuned -o kernels
expect 'gemm.cu' kiln emit op:gemm,n=24,dtype=f64 --target cuda -o kernels
expect 'gemm_[0-9]+_staged' cat kernels/gemm_cuda.h
expect_refusal 'is the log' kiln bench op:gemm,n=24 --log tuned.jsonl --report tuned.jsonl
kiln emit op:dot,n=4 -o kernels
kiln emit op:dot,n=5 -o kernels
echo 'Mine.' >kernels/dot.s
expect_refusal 'dot.s exists, and Kiln did not write it' kiln emit op:dot,n=4 -o kernels
expect_refusal 'cannot be a name in C' kiln emit op:dot,n=4 -o kernels --name 2d
expect_refusal 'runs on one thread' kiln emit op:dot,n=4 -o kernels --threads 2
