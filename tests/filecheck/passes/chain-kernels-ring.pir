// RUN: pirc opt %s --passes decompose,pack-weights,assign-layouts,fuse,chain-kernels | FileCheck %s
pir 1
program(%large: float32[1, 16, 160, 160], %small: float32[1, 16, 40, 40],
        %deep: float32[1, 512, 64, 64], %expand: float32[96, 16, 1, 1],
        %reduce: float32[96, 512, 1, 1], %taps: float32[96, 1, 3, 3]) {
  // CHECK: {{^}}    %[[WIDE:[^ ]*]] = kernel.fused({{.*}}) : float32[1, 96, 160, 160]
  // CHECK-NEXT: prim.packed_conv
  // CHECK: {{^}}    %{{.*}} = kernel.fused(%[[WIDE]],
  // CHECK-NEXT: prim.depthwise_conv
  %wide = pd_op.conv2d(%large, %expand)
  %chained = pd_op.depthwise_conv2d(%wide, %taps) {paddings = [1, 1], strides = [2, 2], groups = 96}

  // A small image stays in cache anyway.
  // CHECK: {{^}}  %{{.*}} = kernel.fused(%cached,
  %cached = pd_op.conv2d(%small, %expand)
  %of_small = pd_op.depthwise_conv2d(%cached, %taps) {paddings = [1, 1], groups = 96}

  // Computing the edges twice would take longer than storing the image.
  // CHECK: {{^}}  %{{.*}} = kernel.fused(%costly,
  %costly = pd_op.conv2d(%deep, %reduce)
  %of_deep = pd_op.depthwise_conv2d(%costly, %taps) {paddings = [1, 1], groups = 96}
  builtin.output(%chained, %of_small, %of_deep) {names = ["a", "b", "c"]}
}
