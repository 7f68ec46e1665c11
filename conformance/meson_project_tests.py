"""For each module of `conformance.meson_projects`, some of its project's tests that reach it."""

from __future__ import annotations


def _table(package: str, text: str) -> dict[str, list[str]]:
    """A line has modules, a colon and tests. `folder/name` is `folder/tests/test_name.py`."""

    def path(test: str) -> str:
        file, *inner = test.split("::")
        *folders, name = file.split("/")
        return "::".join(["/".join([package, *folders, "tests", f"test_{name}.py"]), *inner])

    table: dict[str, list[str]] = {}
    for names, _, tests in (line.partition(": ") for line in text.strip().splitlines()):
        for name in names.split():
            table.setdefault(f"{package}.{name}", []).extend(map(path, tests.split()))
    return table


NUMPY = _table(
    "numpy",
    """
    random._bounded_integers random._common random._generator: random/generator_mt19937 random/smoke
    random._mt19937 random._pcg64 random._philox random._sfc64: random/direct random/smoke
    random.bit_generator: random/seed_sequence random/direct
    random.mtrand: random/random random/randomstate random/randomstate_regression
    """,
)

_BOOSTING = "ensemble._hist_gradient_boosting"
_ITS_TESTS = "ensemble/_hist_gradient_boosting"
_REDUCTION = "metrics._pairwise_distances_reduction"
_REDUCTION_TEST = "metrics/pairwise_distances_reduction::test"
_RADIUS_CLASSMODE_TEST = f"{_REDUCTION_TEST}_radius_neighbors_classmode_strategy_consistent"

SCIKIT_LEARN = _table(
    "sklearn",
    f"""
    __check_build._check_build _isotonic: isotonic
    _loss._loss: _loss/loss::test_loss_same_as_C_functions
    _loss._loss: _loss/loss::test_loss_gradients_are_the_same
    cluster._dbscan_inner: cluster/dbscan
    cluster._hdbscan._linkage cluster._hdbscan._tree: cluster/hdbscan
    cluster._hdbscan._reachability: cluster/_hdbscan/reachibility cluster/hdbscan
    cluster._hierarchical_fast: cluster/hierarchical
    cluster._k_means_common cluster._k_means_elkan: cluster/k_means
    cluster._k_means_lloyd cluster._k_means_minibatch utils._openmp_helpers: cluster/k_means
    datasets._svmlight_format_fast: datasets/svmlight_format
    decomposition._cdnmf_fast: decomposition/nmf
    decomposition._online_lda_fast: decomposition/online_lda
    ensemble._gradient_boosting: ensemble/gradient_boosting
    {_BOOSTING}._binning: {_ITS_TESTS}/binning
    {_BOOSTING}._gradient_boosting: {_ITS_TESTS}/warm_start
    {_BOOSTING}._predictor: {_ITS_TESTS}/predictor
    {_BOOSTING}.common: {_ITS_TESTS}/grower
    {_BOOSTING}.histogram: {_ITS_TESTS}/histogram
    {_BOOSTING}.splitting: {_ITS_TESTS}/splitting
    feature_extraction._hashing_fast: feature_extraction/feature_hasher
    linear_model._cd_fast: linear_model/sparse_coordinate_descent
    linear_model._sag_fast: linear_model/sag
    linear_model._sgd_fast: linear_model/sgd
    manifold._barnes_hut_tsne manifold._utils: manifold/t_sne
    metrics._dist_metrics: metrics/dist_metrics
    metrics._dist_metrics: {_REDUCTION_TEST}_pairwise_distances_argkmin
    {_REDUCTION}._argkmin {_REDUCTION}._base: {_REDUCTION_TEST}_pairwise_distances_argkmin
    {_REDUCTION}._argkmin_classmode: {_REDUCTION_TEST}_argkmin_classmode_strategy_consistent
    {_REDUCTION}._datasets_pair: {_REDUCTION_TEST}_strategies_consistency
    {_REDUCTION}._middle_term_computer: {_REDUCTION_TEST}_format_agnosticism
    {_REDUCTION}._radius_neighbors: {_REDUCTION_TEST}_pairwise_distances_radius_neighbors
    {_REDUCTION}._radius_neighbors_classmode: {_RADIUS_CLASSMODE_TEST}
    metrics._pairwise_fast: metrics/pairwise
    metrics.cluster._expected_mutual_info_fast: metrics/cluster/supervised
    neighbors._ball_tree utils._heap: neighbors/ball_tree neighbors/neighbors_tree
    neighbors._kd_tree neighbors._partition_nodes: neighbors/kd_tree neighbors/neighbors_tree
    neighbors._quad_tree: neighbors/quad_tree
    preprocessing._csr_polynomial_expansion: preprocessing/polynomial
    preprocessing._target_encoder_fast: preprocessing/target_encoder
    svm._liblinear svm._libsvm: svm/svm
    svm._libsvm_sparse: svm/sparse
    svm._newrand: svm/bounds
    tree._criterion tree._partitioner tree._splitter tree._utils: tree/tree tree/fenwick tree/swap
    tree._tree: tree/tree
    utils._bitset: utils/bitset
    utils._cython_blas: utils/cython_blas
    utils._fast_dict: utils/fast_dict cluster/hierarchical
    utils._isfinite: utils/validation
    utils._random: utils/random tree/tree
    utils._seq_dataset: utils/seq_dataset
    utils._sorting: utils/sorting
    utils._typedefs: utils/typedefs
    utils._vector_sentinel: {_REDUCTION_TEST}_pairwise_distances_radius_neighbors
    utils._weight_vector: utils/weight_vector linear_model/sgd
    utils.arrayfuncs: utils/arrayfuncs
    utils.murmurhash: utils/murmurhash
    utils.sparsefuncs_fast: utils/sparsefuncs
    """,
)

SCIPY = _table(
    "scipy",
    """
    _lib._ccallback_c: _lib/ccallback
    _lib._test_deprecation_call _lib._test_deprecation_def: _lib/deprecation
    _lib.messagestream spatial._qhull: spatial/qhull
    cluster._hierarchy cluster._optimal_leaf_ordering: cluster/hierarchy
    cluster._vq: cluster/vq
    fftpack.convolve: fftpack/pseudo_diffs
    interpolate._interpnd: interpolate/interpnd
    interpolate._ppoly: interpolate/interpolate
    interpolate._rgi_cython: interpolate/rgi
    io.matlab._mio5_utils: io/matlab/mio5_utils io/matlab/mio
    io.matlab._mio_utils: io/matlab/mio_utils
    io.matlab._streams: io/matlab/streams
    linalg._cythonized_array_utils: linalg/cythonized_array_utils
    linalg._decomp_interpolative: linalg/interpolative
    linalg._decomp_lu_cython: linalg/decomp_lu
    linalg._decomp_update: linalg/decomp_update
    linalg._matfuncs_sqrtm_triu: linalg/matfuncs::TestSqrtM
    linalg._matfuncs_sqrtm_triu: linalg/matfuncs::TestFractionalMatrixPower
    linalg._solve_toeplitz: linalg/solve_toeplitz
    linalg.cython_blas: linalg/cython_blas linalg/decomp_update
    linalg.cython_lapack: linalg/cython_lapack linalg/decomp_update
    ndimage._cytest: ndimage/c_api
    ndimage._ni_label: ndimage/measurements
    optimize._bglu_dense: optimize/linprog::TestLinprogRSCommon
    optimize._group_columns: optimize/_numdiff
    optimize._lsq.givens_elimination: optimize/lsq_linear
    optimize._moduleTNC: optimize/tnc
    optimize._trlib._trlib: optimize/trustregion_krylov
    optimize.cython_optimize._zeros: optimize/cython_optimize
    signal._max_len_seq_inner: signal/max_len_seq
    signal._peak_finding_utils: signal/peak_finding
    signal._sosfilt: signal/signaltools::TestSOSFilt
    signal._upfirdn_apply: signal/upfirdn
    sparse._csparsetools: sparse/base::TestLIL
    sparse.csgraph._flow: sparse/csgraph/flow
    sparse.csgraph._matching: sparse/csgraph/matching
    sparse.csgraph._min_spanning_tree: sparse/csgraph/spanning_tree
    sparse.csgraph._reordering: sparse/csgraph/reordering
    sparse.csgraph._shortest_path: sparse/csgraph/shortest_path
    sparse.csgraph._tools: sparse/csgraph/conversions
    sparse.csgraph._traversal: sparse/csgraph/traversal sparse/csgraph/connected_components
    spatial._ckdtree: spatial/kdtree
    spatial._hausdorff: spatial/hausdorff
    spatial._voronoi: spatial/spherical_voronoi
    spatial.transform._rigid_transform_cy: spatial/transform/rigid_transform
    spatial.transform._rotation_cy: spatial/transform/rotation
    special._comb: special/basic::TestCombinatorics
    special._ellip_harm_2: special/ellip_harm
    special._specfun: special/specfun special/basic::TestKelvin special/basic::TestParabolicCylinder
    special._test_internal: special/round special/dd
    special._ufuncs: special/basic special/orthogonal_eval special/sf_error
    special._ufuncs_cxx: special/boost_ufuncs special/faddeeva special/wrightomega
    special.cython_special: special/cython_special
    stats._ansari_swilk_statistics: stats/morestats::TestAnsari stats/morestats::TestShapiro
    stats._biasedurn: stats/discrete_distns::TestNCH
    stats._levy_stable.levyst: stats/distributions::TestLevyStable
    stats._qmc_cy: stats/qmc::TestUtils stats/qmc::TestVDC stats/qmc::TestHalton
    stats._qmvnt_cy: stats/multivariate::TestMultivariateNormal
    stats._rcont.rcont: stats/multivariate::TestRandomTable
    stats._sobol: stats/qmc::TestSobol
    stats._stats: stats/stats::TestKendallTauAlternative stats/kdeoth
    stats._unuran.unuran_wrapper: stats/sampling
    """,
)
