BEGIN TRANSACTION;
CREATE TABLE traitmap_coach (
	schema_version INTEGER NOT NULL, 
	header TEXT NOT NULL, 
	imported_file_hash TEXT, 
	PRIMARY KEY (schema_version)
);
INSERT INTO "traitmap_coach" VALUES(1,'{"format": "traitmap coach", "version": 2, "seed": 0, "budget": {"count": 3, "period_seconds": 604800.0}, "signature": {"effect_grid": 25, "noise_model": 1}, "decision_point": "episode", "world": {"name": "chain", "states": 7, "state_names": "44eb89913661961846229808a2c96bff", "behavior_rules": [["exercise", {"ends_in": ["4"]}], ["disengage", {}]], "actions": ["quit", "exercise", "disengage"], "assumptions": {"discount": "0.3", "confidence": "0.8", "present_bias": "1", "impatience": "0", "curvature": "1", "rationality": "inf", "goal_reward": "15", "burden": "-1", "disengage_reward": "-1", "disengage_prob": "0.3", "lost_progress_prob": "0.1"}, "horizon": null, "agent": "naive", "start": "0", "rewards": "48.2965385", "probabilities": "47.2392686"}, "settings": {"rationality": null}, "to": "exercise", "episodes": 1, "explore": 0.0, "menu": [{"name": "nothing", "shifts": null, "mean": 0.0, "spread": 0.0, "cost": 0.0}, {"name": "boost", "shifts": "discount", "mean": 0.3, "spread": 0.1, "cost": 0.1}], "draws": {"discount": [0.3, 0.5, 0.9]}, "weights": [0.3333333333333333, 0.3333333333333333, 0.3333333333333333], "covariate_prior": null}',NULL);
CREATE TABLE traitmap_contributions (
	person_id TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (person_id)
);
INSERT INTO "traitmap_contributions" VALUES('ada',X'7B2231223A5B32355D7D0A00000000000000000FD6FF39CC9717BFBC79AA436E862BBFDAE6C6F484253EBFFCA9F1D24D6240BF581CCEFC6A0E40BF92CB7F48BF7D3DBF745E6397A8DE3ABF2D431CEBE2363ABF2D431CEBE2363ABF64CC5D4BC807E0BF5001309E4143E5BFA6272CF180B2E6BFB8019F1F4608EFBFC30DF8FC30C2F6BF992A1895D489FEBFDB5031CEDFC404C0AE9E93DE37BE0BC00E2DB29DEF0712C091F2936A9F6E16C067EDB60BCDD519C0A52C431CEB421BC051888043A8921BC0E78C28ED0D9E1BC03A92CB7F489F1BC0');
CREATE TABLE traitmap_decisions (
	row_id INTEGER NOT NULL, 
	decision_id TEXT NOT NULL, 
	person_id TEXT NOT NULL, 
	decision_index INTEGER NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (row_id), 
	UNIQUE (person_id, decision_index), 
	UNIQUE (decision_id)
);
INSERT INTO "traitmap_decisions" VALUES(1,'ef64c9541acf1d7531711fd12a5b2793','ada',0,'{"index":0,"request_id":"a","context":{"state":null,"features":{},"allowed":[0,1],"time":1799343047.4410026,"restriction":null},"recommendation":{"intervention":"boost","reason":"The probability of exercise is 33% unaided and 84% with boost, which costs 0.1. No option gains more.","probability":1.0,"chance":0.8355226516723633,"unaided_chance":0.333333,"probabilities":[0.0,1.0],"details":{},"decision_id":"ef64c9541acf1d7531711fd12a5b2793"},"outcome":{"report":{"behavior":null,"steps":[["0","quit"]],"action":null,"next_state":null,"outcomes":{},"delivered":true},"behaviors":["disengage"],"steps":[["0","quit"]],"is_explained":true,"is_truncated":false}}');
INSERT INTO "traitmap_decisions" VALUES(2,'db0c28fb7d6693bcf06f79aca8c20ad6','ada',1,'{"index":1,"request_id":"b","context":{"state":null,"features":{},"allowed":[0],"time":1799343047.4791825,"restriction":"unavailable"},"recommendation":{"intervention":"nothing","reason":"The person is unavailable, so nothing is offered.","probability":1.0,"chance":0.021256815642118454,"unaided_chance":0.021257,"probabilities":[1.0,0.0],"details":{},"decision_id":"db0c28fb7d6693bcf06f79aca8c20ad6"},"outcome":{"report":{"behavior":"disengage","steps":[],"action":null,"next_state":null,"outcomes":{},"delivered":false},"behaviors":["disengage"],"steps":[],"is_explained":true,"is_truncated":false}}');
INSERT INTO "traitmap_decisions" VALUES(3,'b094eaf375470a4c875afee5896535c7','ada',2,'{"index":2,"request_id":"c","context":{"state":null,"features":{},"allowed":[0,1],"time":1799343047.490609,"restriction":null},"recommendation":{"intervention":"boost","reason":"The probability of exercise is 0% unaided and 38% with boost, which costs 0.1. No option gains more.","probability":1.0,"chance":0.38335928320884705,"unaided_chance":0.001021,"probabilities":[0.0,1.0],"details":{},"decision_id":"b094eaf375470a4c875afee5896535c7"},"outcome":null}');
CREATE TABLE traitmap_totals (
	revision TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (revision)
);
INSERT INTO "traitmap_totals" VALUES('0302febfe6a37f1e',X'7B2231223A5B32355D7D0A000000000000000000D6FF39CC9717BF0078AA436E862BBF00E6C6F484253EBF00AAF1D24D6240BF001CCEFC6A0E40BF00CC7F48BF7D3DBF00606397A8DE3ABF00441CEBE2363ABF00441CEBE2363ABF64CC5D4BC807E0BF5001309E4143E5BFA6272CF180B2E6BFB8019F1F4608EFBFC30DF8FC30C2F6BF992A1895D489FEBFDB5031CEDFC404C0AE9E93DE37BE0BC00E2DB29DEF0712C091F2936A9F6E16C067EDB60BCDD519C0A52C431CEB421BC051888043A8921BC0E78C28ED0D9E1BC03A92CB7F489F1BC0');
COMMIT;
