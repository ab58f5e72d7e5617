# B0, B1 and T1 of the brain at 3 T, from short pulses after a saturation recovery (WASABITI).
# A number is fixed and [low, high] is a range. Every key carries its unit.
# Values marked "assumed" are our own starting points, not measurements: put in yours.
#
# [1] WASABIT1_3T_001_3p7uT_1block_5p12ms.seq, in github.com/kherz/pulseq-cest-library.
scanner:
  preset: siemens-3t               # generic limits; override any with your site's, such as max_b1_rms_ut
  frequency_mhz: 123.25            # as the scanner shows it
tissue:
  water:
    t1_s: [0.5, 4.0]               # assumed: from white matter to CSF
    t2_s: {log: [0.04, 0.3]}       # assumed
field:                             # assumed
  b0_shift_ppm: [-0.5, 0.5]
  b1_scale: [0.7, 1.3]
estimate: [field.b0_shift_ppm, field.b1_scale, water.t1_s]
noise: 0.005                       # assumed; sd over the signal of a fully relaxed 90 degree image
blocks:                            # what each image plays, in order
  - saturation_recovery: {duration_s: 0.05}   # three adiabatic pulses null water, as in [1]
  - recovery                       # what the other blocks leave of trec_s
  - saturation                     # one block pulse of b1_ut, tsat_s and offset_ppm
  - readout
schedule:                          # a range is learned for each image; a number is held
  images: 32                       # the count and time of [1], with this readout
  max_time_s: 77.7
  b1_ut: [0, 6]                    # assumed; [1] has 3.7
  tsat_s: {shared: [0.002, 0.01]}  # one learned length for all images; [1] has 0.00512
  offset_ppm: [-3, 3]
  flip_deg: 90
  trec_s: [0.15, 12]               # all of an image but its block pulse
readout: {kind: epi, fov_mm: 220, matrix: 64, slice_mm: 5}   # assumed
