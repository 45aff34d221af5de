"""From a scan to the standard scan.

One model says how a scan arises from the patient:

    scan = floor(offset + gain * blur(patient + scatter) + noise)

| Term         | Measured in               | Module                 |
|--------------|---------------------------|------------------------|
| blur         | The pleura                | `edges`, `resolution`  |
| noise        | Flat soft tissue          | `noise`, `grain`       |
| floor        | The shape of air's noise  | `floor`                |
| scatter      | Air in the trachea        | `airway`, `scatter`    |
| offset, gain | Outer air, blood, tissue  | `outer_air`, `anchors` |

`measure_acquisition` measures them on a few slices, `fit` weighs the readings of air, and
`standardize` undoes them in one pass.
"""
