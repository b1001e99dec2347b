CREATE TABLE followed (
	name TEXT NOT NULL,
	value TEXT,
	PRIMARY KEY (name)
);

CREATE TABLE parts (
	number INTEGER NOT NULL,
	run_id TEXT,
	PRIMARY KEY (number)
);

CREATE TABLE results (
	id INTEGER NOT NULL,
	uri TEXT,
	source_version TEXT,
	content_hash TEXT,
	run_id TEXT,
	model_id TEXT,
	screened_at DATETIME,
	part BIGINT,
	status TEXT,
	reason TEXT,
	detail TEXT,
	site TEXT,
	patient_id TEXT,
	visit_date DATE,
	eye TEXT,
	naming TEXT,
	decision TEXT,
	labels TEXT,
	risk DOUBLE,
	quality DOUBLE,
	uncertainty DOUBLE,
	prob_normal DOUBLE,
	prob_diabetic_retinopathy DOUBLE,
	prob_glaucoma DOUBLE,
	prob_cataract DOUBLE,
	prob_amd DOUBLE,
	prob_hypertension DOUBLE,
	prob_myopia DOUBLE,
	prob_other DOUBLE,
	uncertainty_normal DOUBLE,
	uncertainty_diabetic_retinopathy DOUBLE,
	uncertainty_glaucoma DOUBLE,
	uncertainty_cataract DOUBLE,
	uncertainty_amd DOUBLE,
	uncertainty_hypertension DOUBLE,
	uncertainty_myopia DOUBLE,
	uncertainty_other DOUBLE,
	gradcam_diabetic_retinopathy TEXT,
	gradcam_glaucoma TEXT,
	gradcam_cataract TEXT,
	gradcam_amd TEXT,
	gradcam_hypertension TEXT,
	gradcam_myopia TEXT,
	gradcam_other TEXT,
	gradcam_normal TEXT,
	retina TEXT,
	dr_grade BIGINT,
	prob_referable_dr DOUBLE,
	eye_seen TEXT,
	more_labels TEXT,
	field TEXT,
	camera TEXT,
	issuer TEXT,
	study_uid TEXT,
	series_uid TEXT,
	sop_uid TEXT,
	sop_class_uid TEXT,
	accession TEXT,
	written_at DATETIME,
	recorded_at DATETIME,
	patient TEXT,
	visit_id TEXT,
	copy TEXT,
	superseded SMALLINT NOT NULL,
	PRIMARY KEY (id)
);

CREATE INDEX results_by_content ON results (content_hash);

CREATE INDEX results_by_patient ON results (patient_id);

CREATE INDEX results_by_patient_key ON results (patient);

CREATE INDEX results_by_run ON results (run_id);

CREATE INDEX results_by_uri ON results (uri);

CREATE INDEX results_by_visit ON results (visit_id);

CREATE INDEX results_not_screened ON results (status) WHERE status <> 'screened' AND superseded = 0;

CREATE TABLE retakes (
	visit_id TEXT,
	site TEXT,
	patient_id TEXT,
	visit_date DATE,
	eye TEXT,
	field TEXT,
	reason TEXT,
	uri TEXT
);

CREATE INDEX retakes_by_visit ON retakes (visit_id);

CREATE TABLE runs (
	run_id TEXT NOT NULL,
	started_at DATETIME,
	finished_at DATETIME,
	outcome TEXT,
	problems TEXT,
	archive TEXT,
	model_id TEXT,
	listed BIGINT,
	unchanged BIGINT,
	screened BIGINT,
	skipped BIGINT,
	failed BIGINT,
	"deferred" BIGINT,
	pending BIGINT,
	refer BIGINT,
	review BIGINT,
	ungradable BIGINT,
	no_finding BIGINT,
	other_models BIGINT,
	rows_added BIGINT,
	seconds DOUBLE,
	images_per_second DOUBLE,
	moved BIGINT,
	device TEXT,
	precision TEXT,
	model TEXT,
	manifest TEXT,
	pattern TEXT,
	fields BIGINT,
	urgent TEXT,
	routine TEXT,
	PRIMARY KEY (run_id)
);

CREATE TABLE verdicts (
	verdict_id TEXT NOT NULL,
	visit_id TEXT,
	patient TEXT,
	site TEXT,
	patient_id TEXT,
	visit_date DATE,
	eye TEXT,
	verdict TEXT,
	findings TEXT,
	grader TEXT,
	note TEXT,
	graded_at DATETIME,
	photographs TEXT,
	decision TEXT,
	camera TEXT,
	model_id TEXT,
	graded_on DATE,
	source TEXT,
	PRIMARY KEY (verdict_id)
);

CREATE INDEX verdicts_by_patient_key ON verdicts (patient);

CREATE INDEX verdicts_by_visit ON verdicts (visit_id);

CREATE TABLE visits (
	visit_id TEXT NOT NULL,
	site TEXT,
	patient_id TEXT,
	visit_date DATE,
	decision TEXT NOT NULL,
	reason TEXT,
	risk DOUBLE,
	priority DOUBLE NOT NULL,
	findings TEXT NOT NULL,
	left_eye TEXT,
	right_eye TEXT,
	images INTEGER NOT NULL,
	worst_image TEXT NOT NULL,
	overlay TEXT,
	result_id BIGINT NOT NULL,
	run_id TEXT NOT NULL,
	screened_at DATETIME NOT NULL,
	urgency TEXT,
	dr_grade BIGINT,
	issuer TEXT,
	patient TEXT,
	camera TEXT,
	model_id TEXT,
	graded BIGINT,
	PRIMARY KEY (visit_id)
);

CREATE INDEX visits_by_patient ON visits (patient_id);

CREATE INDEX visits_by_priority ON visits (priority, result_id);

CREATE INDEX visits_by_run ON visits (run_id);

CREATE VIEW current_results AS SELECT results.uri, results.source_version, results.content_hash, results.run_id, results.model_id, results.screened_at, results.part, results.status, results.reason, results.detail, results.site, results.patient_id, results.visit_date, results.eye, results.naming, results.decision, results.labels, results.risk, results.quality, results.uncertainty, results.prob_normal, results.prob_diabetic_retinopathy, results.prob_glaucoma, results.prob_cataract, results.prob_amd, results.prob_hypertension, results.prob_myopia, results.prob_other, results.uncertainty_normal, results.uncertainty_diabetic_retinopathy, results.uncertainty_glaucoma, results.uncertainty_cataract, results.uncertainty_amd, results.uncertainty_hypertension, results.uncertainty_myopia, results.uncertainty_other, results.gradcam_diabetic_retinopathy, results.gradcam_glaucoma, results.gradcam_cataract, results.gradcam_amd, results.gradcam_hypertension, results.gradcam_myopia, results.gradcam_other, results.gradcam_normal, results.retina, results.visit_id, results.dr_grade, results.prob_referable_dr, results.eye_seen, results.more_labels, results.field, results.camera, results.issuer, results.study_uid, results.series_uid, results.sop_uid, results.sop_class_uid, results.accession, results.written_at, results.recorded_at
FROM results
WHERE results.superseded = 0;

CREATE VIEW worklist AS SELECT visits.visit_id, visits.site, visits.patient_id, visits.visit_date, visits.decision, visits.reason, visits.risk, visits.priority, visits.findings, visits.left_eye, visits.right_eye, visits.images, visits.worst_image, visits.overlay, visits.result_id, visits.run_id, visits.screened_at, visits.urgency, visits.dr_grade, visits.issuer, visits.patient, visits.camera, visits.model_id, visits.graded
FROM visits ORDER BY visits.priority DESC, visits.result_id DESC;
